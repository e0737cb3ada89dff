import unittest

from freight.manifest import Parcel
from freight.rates import RATES, price
from freight.weights import billable
from freight.zones import ZONES

# real weight: the weight charged for
WEIGHTS = {240: 500, 499: 500, 501: 1000, 1250: 1500, 2001: 2500, 3400: 3500, 4999: 5000, 7750: 8000, 12_100: 12_500}
WEIGHTS |= {15_020: 15_500, 18_300: 18_500, 22_222: 22_500, 26_600: 27_000, 29_999: 30_000}


class Weights(unittest.TestCase):
    def test_a_light_bulky_parcel_pays_for_its_volume(self):
        self.assertEqual(billable(Parcel("P1", "Test", "NL", 300, (41, 30, 20))), 5000)

    def test_a_whole_step_is_not_rounded_up(self):
        self.assertEqual(billable(Parcel("P1", "Test", "NL", 2000)), 2000)

    def test_a_pallet_is_refused(self):
        with self.assertRaises(ValueError):
            billable(Parcel("P1", "Test", "NL", 30_001))


class RateCard(unittest.TestCase):
    """One test for each country and weight."""


def _check(zone, country, grams):
    def test(self):
        first, further = RATES[zone]
        self.assertEqual(price(Parcel("P1", "Test", country, grams)), first + further * (WEIGHTS[grams] // 500 - 1))

    return test


for zone, countries in ZONES.items():
    for country in countries:
        for grams in WEIGHTS:
            setattr(RateCard, f"test_{country.lower()}_{grams}_grams", _check(zone, country, grams))
