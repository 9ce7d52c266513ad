#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# iPXE, whose drivers owe nothing to Linux's, brings its link up and fetches a file over IPoIB.
cd "$(dirname "$0")" || exit
. ./peer.sh

# The file is a script of many packets. Each part adds to a word, which iPXE then asks for.
fetches() {
	local part word=
	mkdir -p /tmp/www
	{
		echo '#!ipxe'
		for _ in {1..40}; do
			printf -v part %04x "$RANDOM"
			printf '#%1500s\nset word %s\n' '' "\${word}$part"
			word+=$part
		done
		printf '%s\n' "imgfetch http://$client_ip/\${word} ||" :idle 'sleep 1000' 'goto idle'
	} >/tmp/www/file.ipxe
	configure_ipoib "${ends[0]}" "$client_ip"
	busybox httpd -f -vv -h /tmp/www 2>/tmp/www.log &
	wait_until grep -q "url:/$word" /tmp/www.log
}

[[ -n ${PEER_RUNS_IPXE:-} ]] || skip_all "needs a node that runs fetch.ipxe"
begin
find_ends
check "iPXE fetches a file" fetches
finish
