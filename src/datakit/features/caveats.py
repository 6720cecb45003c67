"""What must be said wherever an estimate about people is shown."""

SKIN_COLUMNS = ("apparent_skin_ita", "apparent_skin_tone")
SKIN_CAVEAT = (
    "Apparent skin tone is an estimate from pixels, which lighting and the camera confound. "
    "It is not race or ethnicity, and nobody reported it."
)
