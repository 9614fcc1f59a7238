"""Families for presences, successes and proportions."""
