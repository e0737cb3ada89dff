"""Turns a day's parcels into one invoice for each customer."""

import logging

from freight.money import euros, percent
from freight.rates import price
from freight.weights import billable
from freight.zones import zone_of

log = logging.getLogger("freight")
VAT = 21  # per cent


def line(parcel):
    entry = {"parcel": parcel.id, "zone": zone_of(parcel.country), "grams": billable(parcel), "cents": price(parcel)}
    details = f"country={parcel.country} zone={entry['zone']} grams={entry['grams']} express={parcel.express}"
    log.info("priced %s for %s: %s eur=%s", parcel.id, parcel.customer, details, euros(entry["cents"]))
    return entry


def invoice(customer, lines):
    net = sum(entry["cents"] for entry in lines)
    vat = percent(net, VAT)
    log.info("invoiced %s: parcels=%d eur=%s", customer, len(lines), euros(net + vat))
    return {"customer": customer, "net": net, "vat": vat, "total": net + vat, "lines": lines}


def invoices(parcels):
    by_customer = {}
    for parcel in parcels:
        by_customer.setdefault(parcel.customer, []).append(line(parcel))
    return [invoice(customer, lines) for customer, lines in sorted(by_customer.items())]
