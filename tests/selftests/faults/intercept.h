/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Stands between libibverbs and the kernel, so that a test can ask what the library never would.
 * A driver's answer that holds a kernel address or poison fails the test.
 */
#ifndef INTERCEPT_H
#define INTERCEPT_H

#include <stdbool.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

/* If set, sees each request before the kernel does, and may change it. */
extern void (*before_request)(int descriptor, struct ib_uverbs_ioctl_hdr *request);

/* Sends a request that is not intercepted. */
int send_request(int descriptor, struct ib_uverbs_ioctl_hdr *request);

/* The bytes of an input. Up to eight lie in the attribute itself. */
void *input_of(struct ib_uverbs_attr *attribute);

#endif
