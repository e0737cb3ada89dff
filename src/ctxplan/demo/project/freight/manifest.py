"""The parcels that the depots scanned on a day."""

import random
from dataclasses import dataclass

CUSTOMERS = ("Alder Books", "Birch Cycles", "Cedar Tools", "Elm Ceramics", "Hazel Teas", "Larch Audio", "Rowan Seeds")
DESTINATIONS = ("NL", "BE", "DE", "FR", "DK", "AT", "ES", "IT", "PL", "SE", "GB", "CH", "NO", "US", "JP")
PARCELS_A_DAY = 240


@dataclass(frozen=True)
class Parcel:
    id: str
    customer: str
    country: str
    grams: int
    size_cm: tuple[int, int, int] = (10, 10, 10)
    express: bool = False


def scanned(day):
    """Sample data, which is the same on every run."""
    dice = random.Random(day)
    return [_parcel(dice, day, number) for number in range(1, PARCELS_A_DAY + 1)]


def _parcel(dice, day, number):
    country = dice.choice(DESTINATIONS)
    if number == 137:  # keyed in by hand at the counter
        country = "de"
    return Parcel(
        id=f"P{day:02}-{number:04}",
        customer=dice.choice(CUSTOMERS),
        country=country,
        grams=dice.randrange(80, 18_000),
        size_cm=(dice.randrange(10, 60), dice.randrange(10, 40), dice.randrange(2, 30)),
        express=dice.random() < 0.2,
    )
