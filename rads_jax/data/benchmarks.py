"""The public benchmarks: their domains, classes and published sizes."""

import dataclasses
from collections.abc import Mapping

from rads_jax.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """What a copy of a benchmark should hold.

    Attributes:
        title: Its published name.
        domains: Each domain's published number of images.
        classes: Their usual folder names.
        source: Where to get it.
        aliases: Other folder names that copies give to domains and classes.
    """

    title: str
    domains: Mapping[str, int]
    classes: tuple[str, ...]
    source: str
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def differences(self, counts: Mapping[str, int]) -> list[str]:
        """A sentence for each of these domains whose number of images is not the published one."""
        return [
            f"{self.title} has {self.domains[domain]:,} images in {domain}, and this copy has "
            f"{count:,}."
            for domain, count in counts.items()
            if count != self.domains[domain]
        ]


_DOMAINBED = "https://github.com/facebookresearch/DomainBed (scripts/download.py)"
_VLCS = ("bird", "car", "chair", "dog", "person")
_OFFICE_HOME = """Alarm_Clock Backpack Batteries Bed Bike Bottle Bucket Calculator Calendar Candles
Chair Clipboards Computer Couch Curtains Desk_Lamp Drill Eraser Exit_Sign Fan File_Cabinet Flipflops
Flowers Folder Fork Glasses Hammer Helmet Kettle Keyboard Knives Lamp_Shade Laptop Marker Monitor
Mop Mouse Mug Notebook Oven Pan Paper_Clip Pen Pencil Postit_Notes Printer Push_Pin Radio
Refrigerator Ruler Scissors Screwdriver Shelf Sink Sneakers Soda Speaker Spoon Table Telephone
ToothBrush Toys Trash_Can TV Webcam"""
_OFFICE_31 = """back_pack bike bike_helmet bookcase bottle calculator desk_chair desk_lamp
desktop_computer file_cabinet headphones keyboard laptop_computer letter_tray mobile_phone monitor
mouse mug paper_notebook pen phone printer projector punchers ring_binder ruler scissors speaker
stapler tape_dispenser trash_can"""
_VISDA = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck"

BENCHMARKS = {
    "pacs": Benchmark(
        "PACS",
        {"art_painting": 2_048, "cartoon": 2_344, "photo": 1_670, "sketch": 3_929},
        ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person"),
        _DOMAINBED,
    ),
    "vlcs": Benchmark(
        "VLCS",
        {"Caltech101": 1_415, "LabelMe": 2_656, "SUN09": 3_282, "VOC2007": 3_376},
        _VLCS,
        _DOMAINBED,
        {"CALTECH": "Caltech101", "SUN": "SUN09", "PASCAL": "VOC2007"}
        | {str(index): name for index, name in enumerate(_VLCS)},
    ),
    "office_home": Benchmark(
        "Office-Home",
        {"Art": 2_427, "Clipart": 4_365, "Product": 4_439, "Real_World": 4_357},
        tuple(_OFFICE_HOME.split()),
        "http://hemanthdv.org/OfficeHome-Dataset/",
        {"RealWorld": "Real_World"},
    ),
    "office31": Benchmark(
        "Office-31",
        {"amazon": 2_817, "dslr": 498, "webcam": 795},
        tuple(_OFFICE_31.split()),
        "https://people.eecs.berkeley.edu/~jhoffman/domainadapt/",
    ),
    "visda": Benchmark(
        "VisDA-2017",
        {"train": 152_397, "validation": 55_388},
        tuple(_VISDA.split()),
        "https://ai.bu.edu/visda-2017/",
    ),
}


def find_benchmark(name: str) -> Benchmark | None:
    """The benchmark of that name, or `None` for no name."""
    if name and name not in BENCHMARKS:
        raise UsageError(f"There is no benchmark {name!r}. There are: {', '.join(BENCHMARKS)}.")
    return BENCHMARKS.get(name)
