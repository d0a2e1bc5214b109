"""What all algorithm families share: components, compilation, random streams and index policies."""
