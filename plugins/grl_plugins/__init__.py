"""The plugins that ship with grl. They use only the public API, `grl_framework.plugin`."""
