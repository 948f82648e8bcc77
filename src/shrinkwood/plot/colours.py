"""The colours and markers of all figures."""

# Okabe and Ito's palette, which stays distinct under the common colour blindnesses.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
INK, GREY, PALE = "#222222", "#767676", "#E3E3E3"
MARKERS = "o^sDvP"


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]
