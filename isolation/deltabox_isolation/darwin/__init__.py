"""Seatbelt."""
