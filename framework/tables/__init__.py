"""Reads users' CSV and Parquet files."""
