"""Gives each segment the colour that the views give it.

Superset takes no colour from the data. It only looks a series' name up in a fixed list, which
can't hold the names that users will give. So a series is named "Segment 7", with as many spaces
in the middle as its colour's number. Pages show them as one.
"""

# As colour() in sql/35_history.sql has them.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#882255", "#664422", "#eecc88", "#668844", "#8888ee"),
)
GREY = "#b4bac2"
_LAST_SEGMENT_ID = 100  # every chart carries the list, so later ones take Superset's own colours

SERIES_NAME = (
    "CASE segment_id WHEN -1 THEN 'noise' "
    "ELSE 'Segment' || repeat(' ', colour_number) || segment_id END"
)
LABEL_COLOURS = {"noise": GREY, "At the fit": GREY, "Today": "#5f6b7a", "Moved": "#5f6b7a"} | {
    f"Segment{' ' * number}{segment_id}": colour
    for number, colour in enumerate(PALETTE, 1)
    for segment_id in range(1, _LAST_SEGMENT_ID + 1)
}
