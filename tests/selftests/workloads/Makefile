# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := diagnostics.sh ipoib.sh rdmacm.sh perftest.sh nfs.sh nvme.sh scsi.sh mpi.sh \
	ipxe.sh pyverbs.sh
TEST_PROGS_EXTENDED := mpi_launcher.sh pyverbs_cases.py
TEST_FILES := peer.sh servers.sh
TEST_GEN_FILES := $(if $(shell command -v mpicc),mpi_exchange)

include ../suite.mk

$(OUTPUT)/mpi_exchange: CC = mpicc
