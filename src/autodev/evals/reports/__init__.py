"""An evaluation's report: its metrics, its tables and its HTML page."""
