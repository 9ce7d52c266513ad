#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Stands in for ssh. Usage: mpi_launcher.sh ADDRESS WORD...; the address ends in the node's number.
exec on "${1##*.}" "${*:2}"
