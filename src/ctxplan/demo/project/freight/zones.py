"""Which zone a country is in."""

ZONES = {
    "home": ("NL",),
    "near": ("BE", "DE", "LU", "FR"),
    "europe": ("AT", "CZ", "DK", "ES", "FI", "IE", "IT", "PL", "PT", "SE"),
    "customs": ("CH", "GB", "NO"),
}
ELSEWHERE = "world"

_BY_COUNTRY = {country: zone for zone, countries in ZONES.items() for country in countries}


def zone_of(country):
    return _BY_COUNTRY.get(country, ELSEWHERE)
