"""As much of Bybit as its adapter needs, on loopback, and a connect function that can reach nothing else."""

import asyncio
import json
import os
import threading
import time
from contextlib import contextmanager
from decimal import Decimal

from nautilus_trader.adapters import bybit
from tornado import httpserver, netutil, web, websocket

VARIABLE = "MOCK_BYBIT_PORT"
KEY, SECRET = "mockKey0123456789a", "mockSecret0123456789mockSecret012345"


def connect(builder):
    address = f"127.0.0.1:{int(os.environ[VARIABLE])}"
    both = {
        "product_types": [bybit.BybitProductType.LINEAR],
        "environment": bybit.BybitEnvironment.DEMO,
        "api_key": KEY,
        "api_secret": SECRET,
        "base_url_http": f"http://{address}",
        "base_url_ws_private": f"ws://{address}/private",
    }
    data = bybit.BybitDataClientConfig(**both, base_url_ws_public=f"ws://{address}/public")
    execution = bybit.BybitExecutionClientConfig(**both, base_url_ws_trade=f"ws://{address}/trade")
    builder.add_data_client(None, bybit.BybitDataClientFactory(), data)
    builder.add_exec_client(None, bybit.BybitExecutionClientFactory(), execution)
    return {f"S{number}": f"S{number}USDT-LINEAR.BYBIT" for number in range(8)}


def filled_in(value, names):
    return dict.fromkeys(names.split(), value)


def now():
    return time.time_ns() // 10**6


class Exchange:
    """Market orders fill whole at `prices`. While `is_silent`, the private socket says nothing of them."""

    def __init__(self):
        self.prices, self.positions, self.orders, self.private, self.is_silent = {}, {}, [], set(), False

    def reply(self, route, query):
        wanted = query.get("settleCoin", "USDT") == "USDT" and query.get("orderFilter") != "StopOrder"
        recent = [one for one in self.orders if wanted and int(one["execTime"]) >= int(query.get("startTime", 0))]
        rows = {
            "market/instruments-info": [self.instrument(symbol) for symbol in self.prices],
            "account/fee-rate": [],
            "account/wallet-balance": [self.wallet()],
            "order/realtime": [],
            "order/history": recent,
            "execution/list": recent,
            "position/list": [self.position(symbol) for symbol, size in self.positions.items() if size and wanted],
        }.get(route)
        return None if rows is None else {"category": "linear", "list": rows, "nextPageCursor": ""}

    def instrument(self, symbol):
        return filled_in("0", "launchTime deliveryTime deliveryFeeRate") | {
            "symbol": symbol, "contractType": "LinearPerpetual", "status": "Trading", "priceScale": "2",
            "baseCoin": symbol.removesuffix("USDT"), "quoteCoin": "USDT", "settleCoin": "USDT",
            "leverageFilter": {"minLeverage": "1", "maxLeverage": "10", "leverageStep": "1"},
            "priceFilter": {"minPrice": "0.01", "maxPrice": "99999", "tickSize": "0.01"},
            "lotSizeFilter": {"maxOrderQty": "99", "minOrderQty": "0.001", "qtyStep": "0.001", "minNotionalValue": "5"},
            "unifiedMarginTrade": True, "fundingInterval": 480,
        }  # fmt: skip

    def wallet(self):
        coin = filled_in(
            "0", "availableToBorrow bonus accruedInterest borrowAmount unrealisedPnl cumRealisedPnl locked"
        )
        coin |= filled_in("50000", "availableToWithdraw equity usdValue walletBalance")
        coin |= {"coin": "USDT", "collateralSwitch": True, "marginCollateral": True}
        zeros = "accountIMRate accountMMRate accountLTV totalInitialMargin totalPerpUPL totalMaintenanceMargin"
        totals = filled_in("50000", "totalEquity totalMarginBalance totalAvailableBalance totalWalletBalance")
        return filled_in("0", zeros) | totals | {"accountType": "UNIFIED", "coin": [coin]}

    def position(self, symbol):
        size, price = self.positions[symbol], f"{self.prices[symbol]:.2f}"
        zeros = "riskLimitValue positionValue positionBalance liqPrice bustPrice positionMM positionIM takeProfit "
        zeros += "stopLoss trailingStop unrealisedPnl curRealisedPnl cumRealisedPnl"
        return filled_in("0", zeros) | filled_in(0, "positionIdx riskId tradeMode autoAddMargin adlRankIndicator") | {
            "symbol": symbol, "side": "Buy" if size > 0 else "Sell", "size": str(abs(size)), "avgPrice": price,
            "markPrice": price, "positionStatus": "Normal", "leverage": "1", "tpslMode": "Full",
            "createdTime": str(now()), "updatedTime": str(now()),
        }  # fmt: skip

    def create(self, given):
        """One dictionary serves as the order and as its only execution."""
        symbol, size, number = given["symbol"], Decimal(given["qty"]), len(self.orders)
        price = Decimal(f"{self.prices[symbol]:.2f}")
        self.positions[symbol] = self.positions.get(symbol, 0) + (size if given["side"] == "Buy" else -size)
        blank = "orderIv blockTradeId triggerPrice takeProfit stopLoss tpLimitPrice slLimitPrice placeType smpOrderId "
        blank += "tpTriggerBy slTriggerBy triggerBy stopOrderType tradeIv markIv underlyingPrice"
        order = (
            filled_in("", blank)
            | filled_in("0", "price orderPrice leavesQty leavesValue isLeverage closedSize")
            | filled_in(0, "positionIdx smpGroup triggerDirection")
            | filled_in(str(price), "avgPrice execPrice markPrice indexPrice lastPriceOnCreated")
            | filled_in(str(size), "qty orderQty cumExecQty execQty")
            | filled_in(str(size * price), "cumExecValue execValue")
            | filled_in(f"{size * price / 2000:.8f}", "cumExecFee execFee")
            | filled_in(str(now()), "createdTime updatedTime execTime")
            | {name: given[name] for name in ("category", "symbol", "side", "orderType", "orderLinkId")}
        ) | {
            "orderId": f"order-{number}", "execId": f"fill-{number}", "seq": number, "orderStatus": "Filled",
            "cancelType": "UNKNOWN", "rejectReason": "EC_NoError", "timeInForce": "IOC", "smpType": "None",
            "reduceOnly": bool(given.get("reduceOnly")), "closeOnTrigger": False, "execType": "Trade",
            "isMaker": False, "feeRate": "0.0005", "feeCurrency": "USDT",
        }  # fmt: skip
        self.orders.append(order)
        for socket in () if self.is_silent else self.private:
            for topic in ("execution", "order"):
                socket.write_message(
                    {"topic": topic, "id": f"{topic}-{number}", "creationTime": now(), "data": [order]}
                )
        return {"orderId": order["orderId"], "orderLinkId": order["orderLinkId"]}


class Http(web.RequestHandler):
    def get(self, route):
        query = {name: self.get_argument(name) for name in self.request.arguments}
        self.answer(self.settings["exchange"].reply(route, query))

    def post(self, route):
        self.answer(
            self.settings["exchange"].create(json.loads(self.request.body)) if route == "order/create" else None
        )

    def answer(self, result):
        code, message = (10001, "the mock has no such route") if result is None else (0, "OK")
        self.write({"retCode": code, "retMsg": message, "result": result or {}, "retExtInfo": {}, "time": now()})


class Socket(websocket.WebSocketHandler):
    def on_message(self, text):
        exchange, message = self.settings["exchange"], json.loads(text)
        echo = {name: message[name] for name in ("op", "req_id") if name in message}
        self.write_message({"success": True, "ret_msg": "", "conn_id": "mock"} | echo)
        if message["op"] == "auth":
            exchange.private.add(self)
        for topic in message.get("args", ()) if message["op"] == "subscribe" else ():
            if topic.startswith("orderbook."):
                symbol = topic.rpartition(".")[2]
                bid, ask = ([[f"{exchange.prices[symbol] + tick:.2f}", "500"]] for tick in (-0.01, 0.01))
                book = {"s": symbol, "b": bid, "a": ask, "u": 1, "seq": 1}
                self.write_message({"topic": topic, "type": "snapshot", "ts": now(), "cts": now(), "data": book})

    def on_close(self):
        self.settings["exchange"].private.discard(self)


@contextmanager
def mock_bybit():
    """Yields the exchange and its port."""
    exchange, done, sockets = Exchange(), threading.Event(), netutil.bind_sockets(0, "127.0.0.1")

    async def serve():
        routes = [("/v5/(.*)", Http), ("/(?:public|private|trade)", Socket)]
        server = httpserver.HTTPServer(web.Application(routes, exchange=exchange))
        server.add_sockets(sockets)
        await asyncio.to_thread(done.wait)
        server.stop()
        await server.close_all_connections()

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield exchange, sockets[0].getsockname()[1]
    finally:
        done.set()
        thread.join()
