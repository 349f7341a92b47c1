"""The views of a project. Internal to deltabox: no name here is a stable interface."""
