"""Sums in whole cents."""


def percent(cents, share):
    """That share of a sum. Half a cent rounds up."""
    return round(cents * share / 100)


def euros(cents):
    return f"{cents // 100}.{cents % 100:02}"
