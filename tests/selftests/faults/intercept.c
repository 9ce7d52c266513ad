// SPDX-License-Identifier: GPL-2.0

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cases.h"
#include "intercept.h"

void (*before_request)(int descriptor, struct ib_uverbs_ioctl_hdr *request);

int send_request(int descriptor, struct ib_uverbs_ioctl_hdr *request)
{
	return syscall(SYS_ioctl, descriptor, RDMA_VERBS_IOCTL, request);
}

void *input_of(struct ib_uverbs_attr *attribute)
{
	return attribute->len <= sizeof(attribute->data) ? &attribute->data :
							   (void *)(uintptr_t)attribute->data;
}

/* The direct map and vmalloc, the kernel's text, and what slub_debug fills objects with. */
static bool is_the_kernels(uint64_t word)
{
	return (word >= 0xffff888000000000 && word < 0xffffe90000000000) ||
	       (word >= 0xffffffff81000000 && word < 0xffffffffe0000000) ||
	       (uint32_t)word == 0x6b6b6b6b || word >> 32 == 0x6b6b6b6b ||
	       (uint32_t)word == 0x5a5a5a5a || word >> 32 == 0x5a5a5a5a;
}

static bool is_answer(const struct ib_uverbs_attr *attribute)
{
	return attribute->attr_id == UVERBS_ATTR_UHW_OUT;
}

static void clear_answer(struct ib_uverbs_attr *attribute)
{
	if (is_answer(attribute))
		memset((void *)(uintptr_t)attribute->data, 0, attribute->len);
}

static void check_answer(const struct ib_uverbs_attr *attribute)
{
	uint64_t word;

	for (size_t at = 0; is_answer(attribute) && at + sizeof(word) <= attribute->len;
	     at += sizeof(word)) {
		memcpy(&word, (char *)(uintptr_t)attribute->data + at, sizeof(word));
		if (is_the_kernels(word))
			fail("the driver's answer holds %#lx at byte %zu", word, at);
	}
}

/* Takes the place of the C library's. */
int ioctl(int descriptor, unsigned long number, ...)
{
	struct ib_uverbs_ioctl_hdr *request;
	va_list arguments;
	int result;

	va_start(arguments, number);
	request = va_arg(arguments, void *);
	va_end(arguments);
	if (number != RDMA_VERBS_IOCTL)
		return syscall(SYS_ioctl, descriptor, number, request);

	if (before_request)
		before_request(descriptor, request);
	for (int index = 0; index < request->num_attrs; index++)
		clear_answer(&request->attrs[index]);
	result = send_request(descriptor, request);
	for (int index = 0; !result && index < request->num_attrs; index++)
		check_answer(&request->attrs[index]);
	return result;
}
