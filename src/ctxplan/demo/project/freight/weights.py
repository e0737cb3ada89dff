"""The weight that a parcel is charged for."""

STEP = 500  # grams
VOLUMETRIC_DIVISOR = 5  # cubic centimetres for each gram
HEAVIEST = 30_000


def volumetric(size_cm):
    length, width, height = size_cm
    return length * width * height // VOLUMETRIC_DIVISOR


def billable(parcel):
    """The greater of the real and the volumetric weight, rounded up to a whole step."""
    grams = max(parcel.grams, volumetric(parcel.size_cm))
    if grams > HEAVIEST:
        raise ValueError(f"{parcel.id} weighs {grams} g, and must go as a pallet")
    return (grams // STEP + 1) * STEP
