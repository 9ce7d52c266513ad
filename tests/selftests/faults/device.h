/* SPDX-License-Identifier: GPL-2.0 */
#ifndef DEVICE_H
#define DEVICE_H

#include "cases.h"

/* Returns NULL if there is no such device just now, or if it cannot be opened. */
struct ibv_context *open_named(const char *name);

/* Takes a QP one state on, towards RTS with itself as its peer. Returns the verb's error. */
int advance(struct ibv_qp *qp, uint16_t lid);

#endif
