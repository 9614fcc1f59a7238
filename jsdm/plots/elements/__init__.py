"""What several figures are made of: colours, labels and points."""
