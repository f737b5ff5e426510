"""What runs PyTorch's programs. Importing it does not import PyTorch."""
