# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings for the manual."""

project = "rthca"
html_show_copyright = False
highlight_language = "none"
