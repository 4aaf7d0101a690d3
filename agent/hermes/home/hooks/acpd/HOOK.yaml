name: acpd
description: Opens the channel to hermes-acpd once the gateway has started
events: ["gateway:startup"]
