#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Stands in for ssh. Usage: mpi_launcher.sh HOST WORD...
exec on "$1" "${*:2}"
