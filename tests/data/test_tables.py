import pytest

import rads_jax as rads
from rads_jax.data.tables import read_class_names, read_labels


@pytest.mark.parametrize(
    "text",
    [
        "file,class_index\né.jpg,3\nb.jpg,10\n",
        "\ufefffile,class_index\r\né.jpg,3\r\nb.jpg,10",
        "File;Class_Index\né.jpg;3\n;\n\nb.jpg;10\n",
        "\nCLASS_INDEX\tfile\tnote\n3\té.jpg\t\n10\tb.jpg\tblurred\n",
        'file, class_index,\r"é.jpg", 3,\r b.jpg ,"10",\r',
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.csv", 11) == {"é.jpg": 3, "b.jpg": 10}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "names the columns"),
        (b"a.jpg,3\n", "names the columns"),
        (b"file,class_index\n", "lists no images"),
        (b"file,class_index\n\na.jpg,dog\n", "line 3"),
        (b"file,class_index\na.jpg,1,000\n", "line 2"),
        (b"file,class_index\na.jpg,1\na.jpg,2\n", "listed twice"),
        ("file,class_index\n".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_unclear_labels_name_the_cause(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(rads.UsageError, match=message):
        read_labels(tmp_path / "labels.csv", 11)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcafé\r\n\r\n dog, small \r\nfox",
        'Class_Name;\ncafé;\n;\n"dog, small";\nfox;\n',
        "café; dog, small; fox",
        "class_name,\ncafé,\n,\ndog, small\nfox,,\n",
    ],
)
def test_class_names_as_people_save_them(tmp_path, text):
    (tmp_path / "names.txt").write_bytes(text.encode())
    assert read_class_names(tmp_path / "names.txt") == ("café", "dog, small", "fox")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0;cat\n1;dog\n", "line 1: expected one class name"),
        ("0,cat\n1,dog\n", "a column of numbers"),
        ("\n", "names no class"),
    ],
)
def test_other_tables_of_class_names_are_not_guessed_at(tmp_path, text, message):
    (tmp_path / "names.txt").write_text(text)
    with pytest.raises(rads.UsageError, match=message):
        read_class_names(tmp_path / "names.txt")
