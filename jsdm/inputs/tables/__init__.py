"""Tables in files, and their joins and reshaping."""
