"""Homework: a check of a student's own engine."""
