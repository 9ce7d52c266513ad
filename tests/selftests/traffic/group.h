/* SPDX-License-Identifier: GPL-2.0 */
/* A multicast group, made through the subnet administrator. */
#ifndef GROUP_H
#define GROUP_H

#include "endpoint.h"

#define MULTICAST_QPN 0xffffff

struct group {
	union ibv_gid gid;
	uint16_t lid;
};

/* Joins both ports, aims the sender's address handle at the group, and waits for the route. */
struct group group_open(struct endpoint *sender, struct endpoint *receiver);
void group_close(struct group *group, struct endpoint *sender, struct endpoint *receiver);

#endif
