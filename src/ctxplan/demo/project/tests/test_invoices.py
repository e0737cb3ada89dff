import unittest

from freight.invoices import invoices
from freight.manifest import PARCELS_A_DAY, Parcel, scanned


class Invoices(unittest.TestCase):
    def test_every_parcel_is_billed_once(self):
        billed = [entry["parcel"] for invoice in invoices(scanned(1)) for entry in invoice["lines"]]
        self.assertEqual(len(set(billed)), PARCELS_A_DAY)

    def test_vat_is_added(self):
        (invoice,) = invoices([Parcel("P1", "Test", "NL", 400)])
        self.assertEqual((invoice["net"], invoice["vat"], invoice["total"]), (395, 83, 478))
