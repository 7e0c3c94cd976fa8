"""The sections of the page. Each module turns the summary and tables of a run into blocks."""
