"""The command line."""

import argparse
import json
import logging

from freight.invoices import invoices
from freight.manifest import scanned
from freight.money import euros
from freight.rates import RATES, rate
from freight.weights import HEAVIEST, STEP

parser = argparse.ArgumentParser(prog="freight")
parser.add_argument("command", choices=("bill", "export", "rates"))
parser.add_argument("day", type=int, nargs="?", default=1, help="the day of the month")
arguments = parser.parse_args()

if arguments.command == "bill":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s %(message)s")
    billed = invoices(scanned(arguments.day))
    logging.info("day %d is billed: eur=%s", arguments.day, euros(sum(each["total"] for each in billed)))
elif arguments.command == "export":
    print(json.dumps(invoices(scanned(arguments.day)), indent=2))
else:
    print("grams", *RATES, sep=",")
    for grams in range(STEP, HEAVIEST + 1, STEP):
        print(grams, *(euros(rate(zone, grams)) for zone in RATES), sep=",")
