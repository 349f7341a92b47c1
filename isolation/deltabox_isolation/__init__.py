"""Confinement of commands. Internal to deltabox: no name here is a stable interface."""
