// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: stop_machine reboot|kexec
 *
 * Takes a guest down the way of a reboot or of a kexec, but ends with the CPU halted, so that its
 * cards can be watched afterwards. A halt shuts the devices down just as a reboot does.
 */

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/kexec.h>

#define NEXT_KERNEL 0x4000000

int main(int argc, char **argv)
{
	/* cli; hlt; and back to the hlt. */
	static const unsigned char next_kernel[] = { 0xfa, 0xf4, 0xeb, 0xfd };
	struct kexec_segment segment = { next_kernel, sizeof(next_kernel), (void *)NEXT_KERNEL, 4096 };

	if (argc != 2 || !getenv("VM_NODE"))
		errx(2, "usage, in a guest only: stop_machine reboot|kexec");
	if (strcmp(argv[1], "kexec"))
		reboot(RB_HALT_SYSTEM);
	else if (!syscall(SYS_kexec_load, NEXT_KERNEL, 1, &segment, KEXEC_ARCH_DEFAULT))
		reboot(RB_KEXEC);
	err(1, "%s", argv[1]);
}
