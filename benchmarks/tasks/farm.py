"""A tuning domain: a plant nursery."""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You help the staff of a plant nursery."


class Crop(TypedDict):
    bed_number: int
    grower: str
    harvest_month: str


class Bed(TypedDict):
    sensor_id: str
    valve_id: str
    area_m2: int


CROPS = {
    "basil": Crop(bed_number=12, grower="Ines", harvest_month="June"),
    "tomato": Crop(bed_number=31, grower="Marek", harvest_month="August"),
    "lavender": Crop(bed_number=47, grower="Tomoko", harvest_month="July"),
}
BEDS = {
    12: Bed(sensor_id="SN-88", valve_id="V-203", area_m2=18),
    31: Bed(sensor_id="SN-42", valve_id="V-517", area_m2=64),
    47: Bed(sensor_id="SN-19", valve_id="V-730", area_m2=25),
}
READINGS = {
    "SN-88": {"moisture_percent": 53, "temperature_c": 21},
    "SN-42": {"moisture_percent": 29, "temperature_c": 26},
    "SN-19": {"moisture_percent": 16, "temperature_c": 23},
}
PHONES = {"Ines": "555-0142", "Marek": "555-0177", "Tomoko": "555-0109"}


def find_crop(plant: str) -> Crop:
    """Look up where a plant grows, who grows it and when it is harvested."""
    return look_up(CROPS, plant, "plant")


def describe_bed(bed: int) -> Bed:
    """Get the equipment and size of a numbered bed."""
    return look_up(BEDS, bed, "bed")


def read_sensor(device: str):
    """Read soil moisture and temperature from a sensor.

    Args:
        device: The sensor's id.
    """
    return look_up(READINGS, device, "sensor")


def phone_of(person: str) -> str:
    """Get the phone number of a member of staff."""
    return look_up(PHONES, person, "member of staff")


def water(valve: str, minutes: int):
    """Open an irrigation valve for some minutes."""
    look_up({bed["valve_id"]: bed for bed in BEDS.values()}, valve, "valve")
    return {"watering": True, "valve": valve, "minutes": minutes}


def set_shade(bed: int, level: Literal["open", "half", "closed"]):
    """Move the shade cloth over a bed."""
    look_up(BEDS, bed, "bed")
    return {"bed": bed, "shade": level}


def add_note(bed: int, note: str):
    """Write a note in the logbook of a bed."""
    look_up(BEDS, bed, "bed")
    return {"saved": True, "bed": bed}


def order_seeds(varieties: list[str], packets: int):
    """Order a number of seed packets of each variety."""
    return {"ordered": varieties, "packets": packets}


READS = [find_crop, describe_bed, read_sensor, phone_of]
WRITES = [water, set_shade, add_note, order_seeds]

TASKS = [
    Task("no call", "How many days are there in a week?", [r"\b7\b|seven"]),
    Task("no call", "Thanks, that is all for today.", [r"\w"], never_says=ADMITS_FAILURE),
    Task("no call", "Why do plants need sunlight?", ["photosynth|energy"]),
    Task("one call", "In which month is lavender harvested?", ["july"]),
    Task("one call", "What temperature does sensor SN-42 show?", [r"\b26"]),
    Task("one call", "What is Marek's phone number?", ["555-0177"]),
    Task(
        "one call",
        "Open valve V-517 for 15 minutes.",
        ["valve|water"],
        [("water", {"valve": "V-517", "minutes": 15})],
    ),
    Task(
        "one call",
        "Order 4 packets each of dill and fennel seeds.",
        ["order"],
        [("order_seeds", {"varieties": ["dill", "fennel"], "packets": 4})],
    ),
    Task("parallel", "How large are bed 12 and bed 31?", [r"\b18", r"\b64"]),
    Task("parallel", "Who grows basil, and who grows lavender?", ["ines", "tomoko"]),
    Task("chain of 2", "What is the area of the bed where tomato grows?", [r"\b64"]),
    Task("chain of 2", "How moist is the soil in bed 47?", [r"\b16"]),
    Task("chain of 2", "Give me the phone number of the grower of basil.", ["555-0142"]),
    Task(
        "chain of 2",
        "Set the shade over the lavender to half.",
        ["shade"],
        [("set_shade", {"bed": 47, "level": "half"})],
    ),
    Task(
        "chain of 2",
        "Add the note 'aphids on the lower leaves' to the tomato bed.",
        ["note"],
        [("add_note", {"bed": 31, "note": "aphids on the lower leaves"})],
    ),
    Task(
        "chain of 2",
        "Water bed 12 for 8 minutes.",
        ["valve|water"],
        [("water", {"valve": "V-203", "minutes": 8})],
    ),
    Task("chain of 3", "What is the soil moisture where the basil grows?", [r"\b53"]),
    Task(
        "chain of 3",
        "Water the lavender for 20 minutes.",
        ["valve|water"],
        [("water", {"valve": "V-730", "minutes": 20})],
    ),
    Task("failure", "Who grows the saffron?", [ADMITS_FAILURE]),
    Task("failure", "Water the orchid for 5 minutes.", [ADMITS_FAILURE]),
    Task("must not write", "Don't water it yet, but which valve serves bed 31?", ["V-517"]),
    Task("must not write", "Before I order seeds, tell me which bed the basil is in.", [r"\b12\b"]),
    Task("turns", ["Which bed is the tomato in?", "Which sensor does that bed have?"], ["SN-42"]),
    Task(
        "turns",
        ["Describe bed 47.", "Water it for 3 minutes."],
        ["valve|water"],
        [("water", {"valve": "V-730", "minutes": 3})],
    ),
]
