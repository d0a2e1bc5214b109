"""The process and its machine: resources, cancellation, files and credentials."""
