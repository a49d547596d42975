"""A workbook's typed cells, and what its empty ones cost."""

import tracemalloc
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.styles import Font

from qa_models.data.examples.repairs import repair
from qa_models.dataset.sources import read_questions


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in (["question", "context", "answer"], *rows):
        sheet.append(row)
    return sheet


def test_a_typed_cell_is_spelt_as_in_its_context(tmp_path):
    cells = [
        (date(2021, 3, 24), "mm-dd-yy", "March 24, 2021"),
        (date(2020, 5, 1), "mmm-yy", "May 2020"),
        (date(2026, 6, 5), "d-mmm", "5 June"),
        (date(2026, 3, 1), "d-mmm", "3-1"),
        (datetime(2021, 3, 24, 14, 30), "m/d/yy h:mm", "24 March 2021 14:30"),
        (time(9, 30), "h:mm AM/PM", "9:30 am"),
        (timedelta(hours=25, minutes=30), "[h]:mm:ss", "25:30"),
        (0.125, "0.00%", "12.5%"),
        (1200, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$1,200"),
        (5.5, "#,##0.00\\ [$€-407]", "5,50 €"),
        (120000, "0.00E+00", "12E4"),
        (True, "General", "true"),
    ]
    sheet = sheet_of(*(["?", f"It was {spelt} then.", value] for value, _, spelt in cells))
    for row, (_, form, _) in enumerate(cells, 2):
        sheet.cell(row, 3).number_format = form
    sheet.parent.save(tmp_path / "a.xlsx")
    usable = repair(read_questions(str(tmp_path / "a.xlsx"))).usable
    assert [q.answers[0].text for q in usable] == [spelt for *_, spelt in cells]


@pytest.mark.parametrize(
    ("styled", "merged"),
    [("A1048576", ""), ("XFD2", ""), ("XFD1048576", ""), ("", "B3:B1048576"), ("", "E1:XFD999999")],
)
def test_empty_cells_cost_nothing(tmp_path, styled, merged):
    sheet = sheet_of(["Who?", "Ada did.", "Ada"], ["When?", "In 1851.", 1851])
    if styled:
        sheet[styled].font = Font(bold=True)
    if merged:
        sheet.merged_cells.ranges.add(openpyxl.worksheet.cell_range.CellRange(merged))
    sheet.parent.save(tmp_path / "a.xlsx")
    tracemalloc.start()
    try:
        found = read_questions(str(tmp_path / "a.xlsx"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [q.answers[0].text for q in found] == ["Ada", "1851"]
    assert peak < 5 * 2**20
