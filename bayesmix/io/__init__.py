"""An analyst's file as a DataFrame."""
