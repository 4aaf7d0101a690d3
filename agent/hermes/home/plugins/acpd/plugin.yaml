name: acpd
version: "1"
description: Runs the turns of hermes-acpd, and hands it every tool call
