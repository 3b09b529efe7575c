"""Fits the pair stage of a differential detector, after the network has been trained."""
