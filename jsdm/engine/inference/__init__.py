"""The uncertainty of the estimates: the observed information, profiles and the bootstrap."""
