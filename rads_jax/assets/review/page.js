// Only one page of rows is ever in the document, and users' text goes in through textContent alone.
const PAGE_SIZE = 50;
const $ = (selector, within = document) => within.querySelector(selector);
const [settings, names] = ["#settings", "#classes"].map((id) => JSON.parse($(id).textContent));
const rows = JSON.parse($("#rows").textContent).map(
  ([path, link, group, truth, error, label, score, blank, plain, confidence, votes, views], index) => (
    { index, path, link, group, truth, error, label, score: Math.fround(score), blank, plain, confidence, votes, views }
  ),
);
const labelled = rows.some((row) => row.truth !== null);
const unknown = names.indexOf(settings.unknown);
const corrections = new Map();
let threshold = settings.threshold, ordered = [], shown = [], current = 0;

const number = (count) => count.toLocaleString("en");
const percent = (part, whole) => `${(100 * part / whole).toFixed(1)}%`;
const isWrong = (row) => labelled && row.error === null && row.label !== row.truth;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// As `reaches` in smoothing/decisions.py, in float32.
function decision(row) {
  if (row.error !== null) return "error";
  const bar = Math.fround(threshold - (settings.score === "agreement" ? 1e-6 : 0));
  if (row.blank || row.score < bar) return "abstain";
  return row.label === unknown ? "unknown" : "accept";
}

// Sure and wrong comes first, then what could not be judged, then the least sure.
function badness(row) {
  if (row.error !== null) return 2;
  if (row.blank) return 1;
  return isWrong(row) ? 3 + row.score : -row.score;
}

function sort() {
  const key = {
    worst: (row) => -badness(row),
    surest: (row) => (row.error === null ? -row.score : 1),
    path: (row) => row.index,
  }[$("#order").value];
  const keys = rows.map(key);
  ordered = [...rows].sort((a, b) => keys[a.index] - keys[b.index]);
  filter();
}

function filter() {
  const show = $("#show").value, words = $("#search").value.toLowerCase();
  const typed = $("#class").value.toLowerCase();
  const exact = names.some((name) => name.toLowerCase() === typed);
  const wanted = names.map((name) => (exact ? name.toLowerCase() === typed : name.toLowerCase().includes(typed)));
  const kinds = { all: () => true, wrong: isWrong, corrected: (row) => corrections.has(row.index) };
  const isKind = kinds[show] ?? ((row) => decision(row) === show);
  shown = ordered.filter((row) => isKind(row)
    && (!typed || wanted[row.label] || wanted[row.truth])
    && (!words || `${row.path} ${row.group}`.toLowerCase().includes(words)));
  current = 0;
  drawPage();
}

function drawCounts() {
  const counts = { accept: 0, abstain: 0, unknown: 0, error: 0 };
  let wrong = 0, wrongUnknown = 0;
  for (const row of rows) {
    const kind = decision(row);
    counts[kind] += 1;
    if (isWrong(row)) { wrong += kind === "accept"; wrongUnknown += kind === "unknown"; }
  }
  const parts = Object.entries(counts)
    .filter(([kind]) => kind !== "unknown" || unknown >= 0)
    .map(([kind, count]) => element("span", kind, element("b", "", number(count)), ` ${kind}`));
  if (labelled && counts.accept) {
    parts.push(element("span", "", element("b", "", percent(wrong, counts.accept)), " of the accepted are wrong"));
  }
  $("#counts").replaceChildren(...parts);
  const moved = threshold !== settings.threshold;
  $("#reset").disabled = !moved;
  $("#promise").textContent = moved
    ? "This threshold is a preview. It promises nothing, and the saved results are unchanged."
    : settings.promise + (settings.fixed ? " With --early-exit, the threshold cannot be changed." : "");
  const answered = counts.accept + counts.unknown;
  if (settings.curves) drawCurve(counts.abstain / (answered + counts.abstain), 1 - (wrong + wrongUnknown) / answered);
}

function drawCurve(abstained, accuracy) {
  const { abstained: xs, accuracy: curves } = settings.curves;
  const low = Math.min(0.9, Math.floor(10 * Math.min(...Object.values(curves).flat())) / 10);
  const x = (share) => 40 + 305 * share, y = (value) => 155 - 145 * Math.max(0, value - low) / (1 - low);
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS($("#curve svg").namespaceURI, tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    made.textContent = text;
    return made;
  };
  const others = ["accept", "abstain", "unknown", "error"];
  const colours = Object.keys(curves).map((name) => (
    [name, `var(--${name === settings.score ? "focus" : name === "confidence" ? "quiet" : others.shift()})`]
  ));
  $("#curve svg").replaceChildren(
    ...[0, 0.5, 1].flatMap((share) => {
      const value = low + share * (1 - low);
      return [
        shape("line", { x1: x(0), x2: x(1), y1: y(value), y2: y(value), stroke: "var(--line)" }),
        shape("text", { x: 34, y: y(value) + 4, "text-anchor": "end" }, `${Math.round(100 * value)}%`),
        shape("text", { x: x(share), y: 170, "text-anchor": "middle" }, `${100 * share}%`),
      ];
    }),
    shape("text", { x: x(0.5), y: 186, "text-anchor": "middle" }, "Accuracy, against the share abstained on"),
    ...colours.map(([name, stroke]) => shape("polyline", {
      points: curves[name].map((value, i) => `${x(xs[i])},${y(value)}`).join(" "),
      fill: "none", stroke, "stroke-width": name === settings.score ? 2.5 : 1,
    })),
    ...(Number.isFinite(accuracy) ? [shape("circle", { cx: x(abstained), cy: y(accuracy), r: 4.5, fill: "var(--focus)" })] : []),
  );
  $("#curve figcaption").replaceChildren(...colours.map(([name, colour]) => {
    const key = element("span", "", name);
    key.style.color = colour;
    return key;
  }));
  $("#curve").hidden = false;
}

const stripOf = (row) => `${settings.previews}/${Math.floor(row.index / settings.per_folder)}/${row.index}.jpg`;

function tiles(row) {
  const captions = [row.plain, ...row.views];
  return captions.map((label, i) => {
    const picture = element("div", "");
    Object.assign(picture.style, {
      backgroundImage: `url("${stripOf(row)}")`,
      backgroundSize: `${100 * captions.length}% 100%`,
      backgroundPosition: `${100 * i / Math.max(1, captions.length - 1)}% 0`,
    });
    if (!i) picture.onclick = () => open(row);
    const caption = element("figcaption", label === row.label ? "" : "wrong", `${i ? "" : "plain: "}${names[label]}`);
    caption.title = caption.textContent;
    return element("figure", "", picture, caption);
  });
}

// A class that the model lacks is a fair correction, but more often it is a slip.
function flag(input) {
  const strange = Boolean(input.value.trim()) && !names.includes(input.value.trim());
  input.classList.toggle("wrong", strange);
  input.title = strange ? "This is not among the classes on this page." : "";
}

function card(row, position) {
  const article = $("template").content.firstElementChild.cloneNode(true), kind = decision(row);
  const say = (selector, text) => { $(selector, article).textContent = text; };
  $(".decision", article).classList.add(kind);
  say(".decision", kind);
  say(".path", row.group ? `${row.path} (${row.group})` : row.path);
  if (labelled) say(".truth", isWrong(row) ? `wrong: it is ${names[row.truth]}` : row.error === null ? "right" : "");
  $(".truth", article).classList.add(isWrong(row) ? "wrong" : "quiet");
  if (row.error === null) {
    const facts = [`${settings.score} ${row.score.toFixed(3)}`];
    if (row.blank) facts.push("the picture is blank");
    if (row.confidence !== null && settings.score !== "confidence") facts.push(`plain confidence ${row.confidence.toFixed(3)}`);
    if (row.votes.length) facts.push(`votes: ${row.votes.map(([label, count]) => `${names[label]} ${count}`).join(", ")}`);
    say(".label", names[row.label]);
    say(".detail", facts.join(" \u00b7 "));
    $(".tiles", article).append(...tiles(row));
  } else {
    say(".detail", row.error);
  }
  const input = $(".correction", article);
  input.value = corrections.get(row.index) ?? "";
  input.oninput = () => { correct(row, input.value); flag(input); };
  input.onfocus = () => { input.dataset.before = input.value; input.select(); };
  flag(input);
  article.addEventListener("focusin", () => mark(position));
  return article;
}

const pageOf = (position) => Math.floor(position / PAGE_SIZE);
const currentCard = () => $("main").children[current % PAGE_SIZE];

function drawPage() {
  const start = pageOf(current) * PAGE_SIZE, own = shown.slice(start, start + PAGE_SIZE);
  $("main").replaceChildren(...own.map((row, i) => card(row, start + i)));
  $("#place").textContent = own.length
    ? `${number(start + 1)}\u2013${number(start + own.length)} of ${number(shown.length)}` : "No images";
  $("#previous").disabled = !start;
  $("#next").disabled = start + PAGE_SIZE >= shown.length;
  mark(current);
}

function mark(position) {
  $(".current")?.classList.remove("current");
  current = position;
  currentCard()?.classList.add("current");
}

function go(position) {
  const page = pageOf(current);
  current = Math.max(0, Math.min(shown.length - 1, position));
  if (pageOf(current) !== page) drawPage();
  currentCard()?.focus({ preventScroll: true });
  currentCard()?.scrollIntoView({ block: "nearest" });
}

function open(row) {
  $("dialog img").src = row.link || stripOf(row);
  $("dialog").showModal();
}

// One entry for each correction, so that two tabs never overwrite each other's work.
const prefix = `rads:${settings.key}:`;

function correct(row, text) {
  const name = text.trim();
  if (name) corrections.set(row.index, name); else corrections.delete(row.index);
  try {
    if (name) localStorage.setItem(prefix + row.index, name); else localStorage.removeItem(prefix + row.index);
  } catch {
    window.onbeforeunload = (event) => event.preventDefault(); // They are in this tab alone.
  }
  drawExport();
}

function restore() {
  try {
    for (const [key, name] of Object.entries(localStorage)) {
      if (key.startsWith(prefix)) corrections.set(Number(key.slice(prefix.length)), name);
    }
  } catch {
    // Storage is turned off, which `correct` allows for.
  }
}

function drawExport() {
  $("#export").textContent = `Export corrections (${number(corrections.size)})`;
  $("#export").disabled = !corrections.size;
}

// As report/tables.py, so that a spreadsheet runs nothing.
function csvCell(text, column) {
  const safe = /^\s*[=+\-@]/.test(text) ? (column ? "'" : "./") + text : text;
  return `"${safe.replaceAll('"', '""')}"`;
}

function exportCorrections() {
  const lines = [...corrections].sort(([a], [b]) => a - b).map(([index, name]) => {
    const row = rows[index];
    return [row.path, names[row.label] ?? "", name].map(csvCell).join(",");
  });
  const text = ["path,label,corrected_label", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
}

function setThreshold(value, source) {
  if (!(value >= 0 && value <= 1)) return;
  threshold = value;
  for (const input of [$("#threshold"), $("#slider")]) if (input !== source) input.value = value;
  drawCounts();
  filter();
}

function setCurrent(name) {
  $(".correction", currentCard()).value = name;
  $(".correction", currentCard()).oninput();
}

const turnPage = (step) => $(step > 0 ? "#next" : "#previous").disabled || go((pageOf(current) + step) * PAGE_SIZE);
const KEYS = {
  j: () => go(current + 1), ArrowDown: () => go(current + 1),
  k: () => go(current - 1), ArrowUp: () => go(current - 1),
  n: () => turnPage(1), ArrowRight: () => turnPage(1),
  p: () => turnPage(-1), ArrowLeft: () => turnPage(-1),
  y: () => { if (shown[current].error === null) setCurrent(names[shown[current].label]); go(current + 1); },
  x: () => setCurrent(""),
  c: () => $(".correction", currentCard()).focus(),
  o: () => open(shown[current]),
  "/": () => $("#search").focus(),
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if ($("dialog").open) {
    if (event.key === "o") $("dialog").close();
  } else if (event.target.matches(event.key.length === 1 ? "input" : "input, select")) {
    const done = event.key === "Enter" && event.target.matches(".correction");
    if (done || event.key === "Escape") {
      event.preventDefault(); // A search field would empty itself.
      if (!done && event.target.matches(".correction")) setCurrent(event.target.dataset.before);
      go(current + Number(done));
    }
  } else if (KEYS[event.key] && (shown.length || event.key === "/")) {
    event.preventDefault();
    KEYS[event.key]();
  }
};
for (const input of [$("#threshold"), $("#slider")]) {
  input.disabled = settings.fixed;
  input.oninput = () => setThreshold(input.valueAsNumber, input);
}
for (const id of ["#show", "#class", "#search"]) $(id).oninput = filter;
$("#order").oninput = sort;
$("#reset").onclick = () => setThreshold(settings.threshold);
$("#previous").onclick = () => turnPage(-1);
$("#next").onclick = () => turnPage(1);
$("#export").onclick = exportCorrections;
$("dialog").onclick = () => $("dialog").close();
window.onstorage = () => { corrections.clear(); restore(); drawExport(); };
if (!labelled) $("option[value=wrong]").remove();
if (unknown < 0) $("option[value=unknown]").remove();
$("#names").append(...names.map((value) => Object.assign(document.createElement("option"), { value })));

restore();
drawExport();
sort();
setThreshold(threshold);
