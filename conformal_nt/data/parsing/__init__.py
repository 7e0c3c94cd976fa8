"""The formats that tables come in: files, headers, dates, numbers and column names."""
