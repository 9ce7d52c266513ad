// SPDX-License-Identifier: GPL-2.0
/* What this module has in common with the selftests' one. Kbuild takes no source from elsewhere. */

#include <runner.c>
#include <link.c>
#include <transfer.c>
