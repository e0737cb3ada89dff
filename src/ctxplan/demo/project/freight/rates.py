"""The rate card. Prices are in cents."""

from freight.money import percent
from freight.weights import STEP, billable
from freight.zones import zone_of

# zone: the first step of weight, and each further one
RATES = {
    "home": (395, 20),
    "near": (690, 45),
    "europe": (940, 70),
    "customs": (1480, 110),
    "world": (2150, 260),
}
EXPRESS = 50  # per cent on top


def rate(zone, grams, express=False):
    first, further = RATES[zone]
    cents = first + further * (grams // STEP - 1)
    return cents + percent(cents, EXPRESS) if express else cents


def price(parcel):
    return rate(zone_of(parcel.country), billable(parcel), parcel.express)
