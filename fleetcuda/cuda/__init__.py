"""Pure knowledge: version tables, and which nvcc, header and library each tool will pick."""
