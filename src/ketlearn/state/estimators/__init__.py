"""Estimators that see all the counts at once, and their error bars."""
