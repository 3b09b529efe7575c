"""`python -m grl_framework`, which is what torchrun starts."""

from grl_framework.cli import main

if __name__ == "__main__":
    main()
