"""Queries, corrections and exports of the facts about contacts."""
