"""Files and DataFrames become a schema and arrays: types, levels, missing cells and weights."""
