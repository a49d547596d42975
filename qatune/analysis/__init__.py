"""Analysis of a run: tables, audit and report. It reads only the record, without Ray or torch."""
