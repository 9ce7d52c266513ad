// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: lifetime DEVICE [rounds COUNT | killed | short-of-memory]
 *
 * Makes, uses and destroys one object of each kind. At the first verb that fails it prints the verb
 * and the error, and leaves the rest to the kernel, with status 3.
 *
 * "killed" does that once for each verb, and is killed just after it. "short-of-memory" does it
 * once for each allocation that the kernel can be made to fail, and allows no error but ENOMEM.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device.h"

#define VERB_FAILED 3

static int verbs_to_live = -1, only_error;

static void after(const char *verb, int error)
{
	/* The RDMA core says this when it cannot allocate page tables for a doorbell page. */
	if (only_error == ENOMEM && error == EAGAIN && strstr(verb, "open_named"))
		error = ENOMEM;
	if (error) {
		printf("%.*s: %s\n", (int)strcspn(verb, "("), verb, strerrorname_np(error) ?: "?");
		exit(!only_error || error == only_error ? VERB_FAILED : 1);
	}
	if (verbs_to_live >= 0 && !verbs_to_live--)
		raise(SIGKILL);
}

/* Verbs give their error as the result, or as errno beside a result of NULL or -1. */
#define done(call) ({ int error_ = (call); after(#call, error_ < 0 ? errno : error_); })
#define made(call) ({ typeof(call) object_ = (call); after(#call, object_ ? 0 : errno ?: EIO); object_; })

static void use_pair(struct ibv_pd *pd, struct ibv_qp_init_attr queues)
{
	static const union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 1 } };
	struct ibv_qp *qp = made(ibv_create_qp(pd, &queues));
	struct ibv_qp_attr attributes;

	while (qp->state != IBV_QPS_RTS)
		done(advance(qp, 1));
	done(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &queues));
	if (qp->qp_type == IBV_QPT_UD) {
		done(ibv_attach_mcast(qp, &group, 0xc001));
		done(ibv_detach_mcast(qp, &group, 0xc001));
	}
	attributes.qp_state = IBV_QPS_ERR;
	done(ibv_modify_qp(qp, &attributes, IBV_QP_STATE));
	done(ibv_destroy_qp(qp));
}

static void live(const char *name)
{
	static char memory[5 << 12];
	struct ibv_srq_init_attr shared = { .attr = { 16, 1 } };
	struct ibv_qp_init_attr queues = { .qp_type = IBV_QPT_UD, .cap = { 4, 4, 1, 1 } };
	struct ibv_context *context = made(open_named(name));
	struct ibv_pd *pd = made(ibv_alloc_pd(context));
	struct ibv_mr *mr = made(ibv_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE));
	struct ibv_cq *cq = made(ibv_create_cq(context, 15, NULL, NULL, 0));
	struct ibv_srq *srq = made(ibv_create_srq(pd, &shared));

	done(ibv_resize_cq(cq, 255));
	shared.attr.srq_limit = 1;
	done(ibv_modify_srq(srq, &shared.attr, IBV_SRQ_LIMIT));
	done(ibv_query_srq(srq, &shared.attr));
	queues.send_cq = queues.recv_cq = cq;
	use_pair(pd, queues);
	queues.qp_type = IBV_QPT_RC;
	queues.srq = srq;
	use_pair(pd, queues);

	done(ibv_destroy_srq(srq));
	done(ibv_destroy_cq(cq));
	done(ibv_dereg_mr(mr));
	done(ibv_dealloc_pd(pd));
	done(ibv_close_device(context));
}

/* Runs `child` in a new process at point 0, 1, 2... for as long as that ends with `again`. */
static void at_each_point(void (*child)(const char *name, int point), const char *name, int again)
{
	int point = 0, status;

	do {
		if (!fork()) {
			child(name, point);
			exit(0);
		}
		point++;
		require(wait(&status) > 0);
	} while (status == again);
	require_equal(status, 0);
	require(point > 1);
	printf("%d points\n", point - 1);
}

static void die(const char *name, int point)
{
	verbs_to_live = point;
	live(name);
}

static void run_short_of_memory(const char *name, int point)
{
	int countdown = open("/proc/thread-self/fail-nth", O_RDWR);
	char left[16] = "";

	only_error = ENOMEM;
	require(dprintf(countdown, "%d", point + 1) > 0);
	live(name);
	require(pread(countdown, left, sizeof(left) - 1, 0) > 0);
	/* The driver may have done without that allocation. */
	if (!atoi(left))
		exit(VERB_FAILED);
}

int main(int argc, char **argv)
{
	require(argc > 1);
	if (argc == 3 && !strcmp(argv[2], "killed"))
		at_each_point(die, argv[1], W_EXITCODE(0, SIGKILL));
	else if (argc == 3 && !strcmp(argv[2], "short-of-memory"))
		at_each_point(run_short_of_memory, argv[1], W_EXITCODE(VERB_FAILED, 0));
	else
		for (int rounds = argc == 4 ? atoi(argv[3]) : 1; rounds > 0; rounds--)
			live(argv[1]);
	return 0;
}
